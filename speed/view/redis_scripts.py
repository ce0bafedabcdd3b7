"""The Redis view's atomic steps, in Lua.

A script that fails keeps its earlier writes, so each one checks first and moves `head` and the cursors
last. Lua's numbers are doubles that print in 14 digits, so cursors and times stay strings throughout.
"""

KEYS = ("state", "marks", "log", "stamps", "rejects", "notes", "counters", "ignored")

# `marks` and `log` are streams with the same ids. The first of `marks` is where the log continues
# from. `marks` has each entry's nonce and the running totals, so those are read without its batch.
_COMMON = """
local state, marks, log, stamps, rejects, notes, counters, ignored = unpack(KEYS)

local function whole(number) return string.format('%d', number) end
local function id(position) return whole(position) .. '-1' end

local function mark_at(position)
  local found = redis.call('XRANGE', marks, id(position), id(position))[1]
  if not found then return nil end
  local fields = found[2]
  return {position = tonumber(position), nonce = fields[2], events = fields[4], bytes = fields[6]}
end

-- A view that has lost any of its three keys, as to eviction, counts as empty.
local function head()
  if redis.call('EXISTS', state, marks, log) < 3 then return nil end
  local position = redis.call('HGET', state, 'position')
  return position and mark_at(position)
end

local function held(position, nonce)
  local mark = head() and mark_at(position)
  return mark and mark.nonce == nonce and mark
end

local function add_entry(position, nonce, events, bytes, batch)
  redis.call('XADD', log, id(position), 'batch', batch)
  redis.call('XADD', marks, id(position), 'nonce', nonce, 'events', whole(events), 'bytes', whole(bytes))
  redis.call('HSET', state, 'position', whole(position), 'nonce', nonce)
end

-- Names this run of this server. A login that may not use INFO gets the same name from all.
local function run_id()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and string.match(info, 'run_id:(%x+)') or ''
end

-- After a restart or a failover the log may look whole and lack its newest entries, so it counts as reset.
-- Its partitions' watermarks go, so that no wrong clock can make them pass for those of a refill.
-- A reader that may not record that is told so each time, by a field that overrides the stored one.
local function read_state(now, may_write)
  local run, fields = run_id(), redis.call('HGETALL', state)
  if redis.call('HGET', state, 'run_id') ~= run then
    local role = redis.pcall('INFO', 'replication')
    if type(role) == 'string' and string.find(role, 'role:slave') then
      error({err = 'READONLY it has become a replica'})
    end
    if may_write == '1' then
      for index = 1, #fields, 2 do
        if string.find(fields[index], '^complete:kafka:') then redis.call('HDEL', state, fields[index]) end
      end
      redis.call('HSET', state, 'run_id', run, 'reset_at', now)
      return redis.call('HGETALL', state)
    end
    table.insert(fields, 'reset_at')
    table.insert(fields, now)
  end
  return fields
end

-- `unpack` fails on long lists.
local function call_in_parts(command, key, values)
  for first = 1, #values, 2000 do
    redis.call(command, key, unpack(values, first, math.min(first + 1999, #values)))
  end
end
"""

STATE = f"""{_COMMON}
return head() and read_state(ARGV[1], ARGV[2]) or false
"""

BACKLOG = f"""{_COMMON}
local after = held(ARGV[1], ARGV[2])
if not after then return false end
local last = head()
return {{last.events - after.events, last.bytes - after.bytes, redis.call('HGET', state, 'format')}}
"""

READ = f"""{_COMMON}
local after, limit, max_bytes = held(ARGV[1], ARGV[2]), ARGV[3], tonumber(ARGV[4])
if not after then return false end
local entries = {{}}
for index, mark in ipairs(redis.call('XRANGE', marks, id(after.position + 1), '+', 'COUNT', limit)) do
  local batch = redis.call('XRANGE', log, mark[1], mark[1])[1][2][2]
  entries[index] = {{after.position + index, mark[2][2], batch}}
  if mark[2][6] - after.bytes >= max_bytes then break end
end
return {{read_state(ARGV[5], ARGV[6]), entries}}
"""

APPEND = f"""{_COMMON}
local write, batch = cmsgpack.unpack(ARGV[1]), ARGV[2]
local last, kept = head(), write.stamps
if not last then return 0 end
for field, value in pairs(write.expected) do
  if (redis.call('HGET', state, field) or '') ~= value then return 0 end
end
if write.stamps_read_at and write.stamps_read_at < last.position then
  for index = 1, #kept, 2 do
    local stamp = redis.call('HGET', stamps, kept[index])
    if stamp and tonumber(string.sub(stamp, -16)) > write.stamps_read_at then return 'stamps moved' end
  end
end

if batch then
  local position = last.position + 1
  add_entry(position, write.nonce, last.events + write.events, last.bytes + #batch, batch)
  if position ~= write.stamped_position then  -- The writer's guess, which is nearly always right.
    local suffix = string.format('%016d', position)
    for index = 2, #kept, 2 do kept[index] = string.sub(kept[index], 1, -17) .. suffix end
  end
  call_in_parts('HSET', stamps, kept)
end
for key, records in pairs({{[rejects] = write.rejects, [notes] = write.notes}}) do
  if #records > 0 then
    call_in_parts('LPUSH', key, records)
    redis.call('LTRIM', key, 0, write.max_records - 1)
  end
end
for name, count in pairs(write.counts) do redis.call('HINCRBY', counters, name, count) end
for source, time in pairs(write.ignored) do redis.call('ZADD', ignored, 'GT', time, source) end
if next(write.ignored) then redis.call('ZREMRANGEBYRANK', ignored, 0, -write.max_records - 1) end
call_in_parts('HSET', state, write.fields)
return 1
"""

TRIM_LOG = f"""{_COMMON}
if not held(ARGV[1], ARGV[2]) then return 0 end
redis.call('XTRIM', log, 'MINID', id(ARGV[1] + 1))
redis.call('XTRIM', marks, 'MINID', id(ARGV[1]))
return 1
"""

# One page a call, so that Redis is never held up for long.
TRIM_STAMPS = f"""{_COMMON}
if not held(ARGV[1], ARGV[2]) then return '0' end
local page, before, old = redis.call('HSCAN', stamps, ARGV[3], 'COUNT', 1000), tonumber(ARGV[1]), {{}}
for index = 1, #page[2], 2 do
  if tonumber(string.sub(page[2][index + 1], -16)) <= before then old[#old + 1] = page[2][index] end
end
call_in_parts('HDEL', stamps, old)
return page[1]
"""

RESET = f"""{_COMMON}
local reset, batch = cmsgpack.unpack(ARGV[1]), ARGV[2]
local last = head()
if (last and last.nonce or '') ~= reset.seen then return 0 end
redis.call('UNLINK', state, marks, log, stamps)
call_in_parts('HSET', state, reset.fields)
redis.call('HSET', state, 'run_id', run_id())
add_entry(reset.position, reset.nonce, 0, 0, '')
if batch then add_entry(reset.position + 1, reset.next_nonce, 0, #batch, batch) end
return 1
"""
