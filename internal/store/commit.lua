-- Ends a run: writes its results, frees its lock and wakes its waiters, but
-- only for the lock's holder. Returns 0 if the lock has been lost, and
-- otherwise the channels of the waiters that it was not allowed to wake.
--
-- KEYS: the lock, the waiters, then the keys to write.
-- ARGV: the token, the wake-up message, then a value and a lifetime in
-- milliseconds for each key. An empty value deletes its key. A negative
-- lifetime never shortens the one that the key has.
if redis.pcall('GET', KEYS[1]) ~= ARGV[1] then
  return 0
end

local refusal, unwanted = nil, { KEYS[1], KEYS[2] }
for i = 3, #KEYS do
  local value, lifetime = ARGV[2 * i - 3], ARGV[2 * i - 2]
  if value == '' then
    unwanted[#unwanted + 1] = KEYS[i]
  else
    if string.sub(lifetime, 1, 1) == '-' then
      lifetime = string.format('%.0f', math.max(-tonumber(lifetime), redis.call('PTTL', KEYS[i])))
    end
    -- A refused write, as when Redis is full, must not keep the lock taken.
    local reply = redis.pcall('SET', KEYS[i], value, 'PX', lifetime)
    if type(reply) == 'table' and reply.err then
      refusal = reply
    end
  end
end

local waiters = redis.pcall('SMEMBERS', KEYS[2])
redis.call('DEL', unpack(unwanted))
local unwoken = {}
for _, channel in ipairs(waiters or {}) do
  -- Where PUBLISH is sharded, a script may use only the channels of its own slot.
  if type(redis.pcall('PUBLISH', channel, ARGV[2])) ~= 'number' then
    unwoken[#unwoken + 1] = channel
  end
end
return refusal or unwoken
