-- One record is one hash: v (format version), fingerprint, and then either
--   owner, lease_end and perhaps resumed, while it is unfinished, or
--   reply and expires, once it is finished. One without expires has a TTL instead.
-- Times are Unix milliseconds.
local key, op, fingerprint, owner = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local ABSENT, RUNNING, ORPHANED, FINISHED = '0', '1', '2', '3' -- idempotency.State

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local fields = redis.call('HMGET', key, 'v', 'fingerprint', 'owner', 'lease_end', 'resumed', 'expires')
local r = {v = fields[1], fingerprint = fields[2], owner = fields[3], lease_end = fields[4], resumed = fields[5], expires = tonumber(fields[6])}

if op == 'expire' then
  -- The index may be a moment ahead. A later time means that the key was used again.
  return r.expires and r.expires < now + 60000 and redis.call('PEXPIREAT', key, r.expires) or 0
end

if r.v and r.v ~= '1' then
  return redis.error_reply('ERR the record has format version ' .. r.v .. '; this release reads version 1')
end
if r.expires and r.expires <= now then
  redis.call('DEL', key)
  r = {}
end

local function state()
  if not r.v then return ABSENT end
  if not r.lease_end then return FINISHED end
  return tonumber(r.lease_end) > now and RUNNING or ORPHANED
end

-- evicting_policy returns the server's policy if that may evict a key with no
-- TTL. It asks INFO, because hosted servers often forbid CONFIG.
local function evicting_policy()
  local info = redis.pcall('INFO', 'memory')
  return type(info) == 'string' and info:match('\nmaxmemory:[1-9]') and info:match('\nmaxmemory_policy:(allkeys%S+)')
end

local held = r.owner == owner

if op == 'release' then
  return held and redis.call('DEL', key) or 0
end

if op == 'finish' then
  local reply, retention = ARGV[4], ARGV[5]
  if r.v and not held then return 0 end
  redis.call('HSET', key, 'v', '1', 'fingerprint', fingerprint, 'reply', reply, 'expires', now + retention)
  redis.call('HDEL', key, 'owner', 'lease_end', 'resumed')
  redis.call('PERSIST', key)
  return 1
end

if op == 'claim' then
  -- Only a resumable handler's claims have an expiry, and only it can bear to lose them.
  local lease, expiry, resume = ARGV[4], ARGV[5], ARGV[6] == '1'
  local policy = not r.v and expiry == '0' and evicting_policy()
  if policy then
    return redis.error_reply('ERR maxmemory-policy ' .. policy .. ' can evict a record, and its handler would run again: use noeviction or a volatile policy')
  end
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

return {state(), r.fingerprint or '', r.owner or '', r.resumed or '', state() == FINISHED and redis.call('HGET', key, 'reply') or ''}
