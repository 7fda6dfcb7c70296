-- The expiry index is a sorted set. A member is a record's id, a space and its
-- owner; the score is when the record expires, in Unix milliseconds.
local index, op = KEYS[1], ARGV[1]

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

if op == 'add' then
  local member, retention = ARGV[2], ARGV[3]
  return redis.call('ZADD', index, now + retention, member)
end

local limit = ARGV[2] -- op is 'due'
return redis.call('ZRANGEBYSCORE', index, '-inf', now, 'LIMIT', 0, limit)
