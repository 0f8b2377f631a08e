-- Lists the live members. It writes nothing, so it may ask about a namespace that nobody uses.
--
-- KEYS: the state. ARGV: the caller's time in microseconds, for where scripts may not ask for Redis's.
local time = redis.pcall('TIME')
local now = time and not time.err and time[1] * 1000000 + time[2] or tonumber(ARGV[1])
local fields, live = redis.call('HGETALL', KEYS[1]), {}
for i = 1, #fields, 2 do
  if string.sub(fields[i], 1, 1) == '@' and (tonumber(fields[i + 1]) or 0) > now then
    live[#live + 1] = string.sub(fields[i], 2)
  end
end
return live
