sources += files(
  'format.c',
  'frame_text.c',
  'json_writer.c',
  'raw.c',
  'recording.c',
  'slr.c',
  'summary_json.c',
  'text.c',
  'wording.c',
)
