-- Renews an instance's membership. Returns the last sequence number and the
-- time in microseconds.
--
-- ARGV, after open.lua's: the instance, its OfflineTTL in microseconds, the field
-- that says in which epoch this script has run, and 1 if it is to tidy the state
-- and try the channel.
local deadline = text(now + tonumber(ARGV[8]))
if primary == '' then
  redis.call('HSET', state, '@' .. ARGV[7], deadline, ARGV[9], epoch)
else
  redis.call('HSET', state, '@' .. ARGV[7], deadline)
end
if ARGV[10] == '1' then
  members()
  announce('')
end
return reply(text(seq), text(now))
