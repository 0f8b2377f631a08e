-- Runs before heartbeat.lua and append.lua. It opens the purge log, and begins
-- a new epoch if the log is missing or may lack a purge.
--
-- KEYS: the state (a hash), the records (a stream), a key for scratch.
-- ARGV: the channel for everyone, a name for a new epoch, the epoch and the
-- sequence number that the caller knows, the log's lifetime in milliseconds,
-- and an epoch during which the server has forgotten its scripts, if any.
local state, records, scratch, everyone, lifetime = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[5]

local function text(number)
  return string.format('%.0f', number)
end

-- This keeps the records from eviction. It also comes first because a full
-- Redis lets a script go on once it has written, and never refuses this write.
local renewed = redis.call('PEXPIRE', records, lifetime) == 1

-- Returns Redis's time in microseconds. Where scripts may not ask for it, the
-- ID of a new stream entry tells it.
local function clock()
  local time = redis.pcall('TIME')
  if time and not time.err then
    return time[1] * 1000000 + time[2]
  end
  redis.call('DEL', scratch)
  local id = redis.call('XADD', scratch, '*', 'r', '')
  redis.call('DEL', scratch)
  return string.match(id, '%d+') * 1000
end
local now = clock()

-- What the server has refused, as a letter each, for the caller to report.
local lacks = ''

-- Returns how many subscribers were sent the message.
local function announce(message)
  local receivers = redis.pcall('PUBLISH', everyone, message)
  if type(receivers) == 'number' then
    return receivers
  end
  lacks = lacks .. 'p'
  return 0
end

local function info(section)
  local reply = redis.pcall('INFO', section)
  if type(reply) == 'string' then
    return reply
  end
  -- miniredis lacks the section, and has no snapshots or replicas to guard against.
  if reply and not string.find(reply.err, 'section (', 1, true) then
    lacks = lacks .. 'i'
  end
  return ''
end

local known = redis.pcall('HMGET', state, 'epoch', 'seq', 'born', 'lost', 'primary', 'process', 'cause') or {}
local epoch, seq, born, lost = known[1], tonumber(known[2] or ''), tonumber(known[3] or ''), known[4]
local knownPrimary, knownProcess, cause = known[5], known[6], known[7]

-- A restart or a promotion changes the replication ID. So do a backup and a first
-- replica, but in the same process, and without keeping the old ID as the second.
local replication = info('replication')
local primary, process, replaced = string.match(replication, 'master_replid:(%x+)') or '', knownProcess, false
if primary ~= '' and (primary ~= knownPrimary or not knownProcess) then
  process = string.match(info('server'), 'run_id:(%x+)') or ''
  local sameHistory = process ~= '' and process == knownProcess and string.find(replication, 'master_replid2:0+%s')
  replaced = primary ~= knownPrimary and not sameHistory
end

local ended
if not (epoch and tonumber(epoch) and seq and born) then
  ended = 'missing'
elseif replaced then
  ended = knownPrimary == '' and 'unverified' or 'replaced'
elseif epoch == ARGV[3] and seq < tonumber(ARGV[4]) then
  ended = 'rewound'
elseif primary == '' and epoch == ARGV[6] then
  ended = 'scripts'
end

local wasLost = ended and epoch
if ended then
  epoch, seq, born, lost, cause = ARGV[2], 0, now, false, ended
  redis.call('DEL', state, records)
  redis.call('HSET', state, 'epoch', epoch, 'seq', '0', 'primary', primary, 'born', text(now), 'cause', cause)
  redis.call('PEXPIRE', state, lifetime)
  announce('e')
end
if primary ~= '' and (ended or primary ~= knownPrimary or not knownProcess) then
  redis.call('HSET', state, 'primary', primary, 'process', process)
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
  return live
end

-- Every reply begins with the epoch, why the one before it ended, and the lacks.
local function reply(...)
  return { epoch, cause or '', lacks, ... }
end
