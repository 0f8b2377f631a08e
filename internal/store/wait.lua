-- Asks to be woken when a lock is freed. Returns the milliseconds until its
-- lease would end, or 0 if it is free already.
--
-- KEYS: the lock, the waiters.
-- ARGV: this instance's channel, and how many milliseconds to remember it.
local left = redis.call('PTTL', KEYS[1])
if left == -1 then -- no lease is endless: this is a foreign value
  redis.call('DEL', KEYS[1])
end
if left < 0 then
  return 0
end

if type(redis.pcall('SADD', KEYS[2], ARGV[1])) ~= 'number' then
  redis.call('DEL', KEYS[2])
  redis.call('SADD', KEYS[2], ARGV[1])
end
redis.call('PEXPIRE', KEYS[2], ARGV[2])
return left + 1
