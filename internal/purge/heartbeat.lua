-- Renews an instance's membership. Returns the epoch, the last sequence number
-- and the time in microseconds.
--
-- ARGV, after open.lua's: the instance, its OfflineTTL in microseconds, and 1
-- if it is to tidy the state.
redis.call('HSET', state, '@' .. ARGV[6], text(now + tonumber(ARGV[7])))
if ARGV[8] == '1' then
  members()
end
return { epoch, text(seq), text(now) }
