-- Appends a purge and announces it. Returns the record, the number of
-- subscribers that were sent it, the epoch's age in microseconds, 1 if an
-- earlier epoch was lost, and then the live members.
--
-- ARGV, after open.lua's: the rest of the record, the number of subjects in it,
-- and the number of subjects that the log remembers.
seq = seq + tonumber(ARGV[8])
local record = epoch .. ' ' .. text(seq) .. ' ' .. text(now) .. ' ' .. ARGV[7]
local oldest = text(math.max(0, seq - tonumber(ARGV[9]) + 1))

-- The number moves first: a record that then fails leaves a gap, which voids.
redis.call('HSET', state, 'seq', text(seq))
if type(redis.pcall('XADD', records, 'MINID', oldest, text(seq) .. '-0', 'r', record)) ~= 'string' then
  redis.call('DEL', records)
  redis.call('XADD', records, text(seq) .. '-0', 'r', record)
  renewed = false
end
if ended or not renewed then
  redis.call('PEXPIRE', records, lifetime)
end

local receivers = announce('p' .. record)
local result = reply(record, text(receivers), text(now - born), lost and '1' or '0')
local live = members()
if #live == 0 then -- or else their heartbeats keep the state
  redis.call('PEXPIRE', state, lifetime)
end
for _, field in ipairs(live) do
  result[#result + 1] = field
end
return result
