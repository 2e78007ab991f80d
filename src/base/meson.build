sources += files(
  'buffer.c',
  'clock.c',
  'error.c',
  'file.c',
  'futex.c',
  'heap.c',
  'map.c',
  'place.c',
  'reader.c',
  'scope.c',
  'text.c',
  'vector.c',
)
