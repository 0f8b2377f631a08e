-- Renews an instance's membership. Returns the last sequence number and the
-- time in microseconds.
--
-- ARGV, after open.lua's: the instance, its OfflineTTL in microseconds, the field
-- that says in which epoch this script has run, 1 if it is to tidy the state
-- and try the channel, and its PurgeLogSize.
local fields = { '@' .. ARGV[7], text(now + tonumber(ARGV[8])), 'offline', ARGV[8], 'size', ARGV[11] }
if primary == '' then
  fields[7], fields[8] = ARGV[9], epoch
end
redis.call('HSET', state, unpack(fields))
if ARGV[10] == '1' then
  members()
  redis.call('PEXPIRE', state, lifetime)
  announce('')
end
return reply(text(seq), text(now))
