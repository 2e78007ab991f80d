/** What a search means, in the report and in the SVG. */

export type Matcher = (text: string) => boolean;

/**
 * Text matches if it holds the query, in any case, either as it stands or as a regular expression.
 * So a pasted `load (train.py:12)` finds itself, and a half-typed pattern is no error.
 */
export function matcherFor(query: string): Matcher {
  const literal = query.toLowerCase();
  const contains: Matcher = (text) => text.toLowerCase().includes(literal);
  try {
    const pattern = new RegExp(query, "i");
    return (text) => pattern.test(text) || contains(text);
  } catch {
    return contains;
  }
}
