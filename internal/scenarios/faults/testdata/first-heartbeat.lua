-- The heartbeat of the first release, which must never change.
-- Runs before heartbeat.lua and append.lua. It opens the purge log, and begins
-- a new epoch if the log is missing or may lack a purge.
--
-- KEYS: the state (a hash), the records (a stream).
-- ARGV: the channel for everyone, a name for a new epoch, the epoch and the
-- sequence number that the caller knows, and the log's lifetime in milliseconds.
local state, records, everyone, lifetime = KEYS[1], KEYS[2], ARGV[1], ARGV[5]

local function text(number)
  return string.format('%.0f', number)
end

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

-- A promoted replica or a restarted server has a new replication ID.
local info = redis.pcall('INFO', 'replication')
local primary = type(info) == 'string' and string.match(info, 'master_replid:(%x+)') or ''

local known = redis.pcall('HMGET', state, 'epoch', 'seq', 'primary', 'born', 'lost') or {}
local epoch, seq, born, lost = known[1], tonumber(known[2] or ''), tonumber(known[4] or ''), known[5]
local replaced = primary ~= '' and known[3] ~= '' and known[3] ~= primary
local rewound = epoch == ARGV[3] and seq and seq < tonumber(ARGV[4])
local wasLost = epoch

if not (epoch and tonumber(epoch) and seq and born) or replaced or rewound then
  epoch, seq, born, lost = ARGV[2], 0, now, false
  redis.call('DEL', state, records)
  redis.call('HSET', state, 'epoch', epoch, 'seq', '0', 'primary', primary, 'born', text(now))
  redis.call('PEXPIRE', state, lifetime)
  redis.call('PUBLISH', everyone, 'e')
else
  wasLost = false
end

-- Instances may still trust an earlier epoch, and this one does not list them.
if not lost and (wasLost or ARGV[3] ~= '0' and ARGV[3] ~= epoch) then
  lost = true
  redis.call('HSET', state, 'lost', '1')
end

-- Returns the live members, each followed by the microseconds for which it may
-- still trust its memory, and forgets the others.
local function members()
  local fields, live = redis.call('HGETALL', state), {}
  for i = 1, #fields, 2 do
    if string.sub(fields[i], 1, 1) == '@' then
      local left = (tonumber(fields[i + 1]) or 0) - now
      if left > 0 then
        live[#live + 1] = string.sub(fields[i], 2)
        live[#live + 1] = text(left)
      else
        redis.call('HDEL', state, fields[i])
      end
    end
  end
  redis.call('PEXPIRE', state, lifetime)
  return live
end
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
