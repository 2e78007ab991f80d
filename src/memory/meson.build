sources += files(
  'ledger.c',
  'ledger_blocks.c',
  'ledger_pages.c',
  'ledger_spans.c',
  'ledger_steps.c',
)
