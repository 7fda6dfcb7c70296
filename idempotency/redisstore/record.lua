-- One record is one hash: v (format version), fingerprint, and then either
-- reply, or owner, lease_end (Unix milliseconds) and perhaps resumed.
local key, op, fingerprint, owner = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local ABSENT, RUNNING, ORPHANED, FINISHED = '0', '1', '2', '3' -- idempotency.State

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local fields = redis.call('HMGET', key, 'v', 'fingerprint', 'owner', 'lease_end', 'resumed', 'reply')
local r = {v = fields[1], fingerprint = fields[2], owner = fields[3], lease_end = fields[4], resumed = fields[5], reply = fields[6]}
if r.v and r.v ~= '1' then
  return redis.error_reply('ERR the record has format version ' .. r.v .. '; this release reads version 1')
end

local function state()
  if not r.v then return ABSENT end
  if r.reply then return FINISHED end
  return tonumber(r.lease_end) > now and RUNNING or ORPHANED
end

local held = r.owner == owner

if op == 'release' then
  return held and redis.call('DEL', key) or 0
end

if op == 'finish' then
  local reply, retention = ARGV[4], ARGV[5]
  if r.v and not held then return 0 end
  redis.call('HSET', key, 'v', '1', 'fingerprint', fingerprint, 'reply', reply)
  redis.call('HDEL', key, 'owner', 'lease_end', 'resumed')
  return redis.call('PEXPIRE', key, retention)
end

if op == 'claim' then
  local lease, expiry, resume = ARGV[4], ARGV[5], ARGV[6] == '1'
  local takeover = not held and resume and state() == ORPHANED and r.fingerprint == fingerprint
  if not r.v or held or takeover then
    r.v, r.fingerprint, r.owner, r.lease_end = '1', r.fingerprint or fingerprint, owner, now + lease
    redis.call('HSET', key, 'v', r.v, 'fingerprint', r.fingerprint, 'owner', owner, 'lease_end', r.lease_end)
    if takeover then
      r.resumed = '1'
      redis.call('HSET', key, 'resumed', r.resumed)
    end
    if expiry == '0' then
      redis.call('PERSIST', key)
    else
      redis.call('PEXPIRE', key, expiry)
    end
  end
end

return {state(), r.fingerprint or '', r.owner or '', r.resumed or '', r.reply or ''}
