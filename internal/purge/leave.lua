-- Ends an instance's membership, and releases the purges that wait for it.
--
-- KEYS: the state. ARGV: the channel for everyone, the instance.
redis.call('HDEL', KEYS[1], '@' .. ARGV[2])
redis.pcall('PUBLISH', ARGV[1], 'l' .. ARGV[2])
return 1
