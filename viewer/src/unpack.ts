/** Undoes src/formats/html_packing.c. */

export function embedded(id: string): string {
  return document.getElementById(id)?.textContent ?? "";
}

function decodeBase64(base64: string): Uint8Array<ArrayBuffer> {
  const native = Uint8Array as { fromBase64?: (text: string) => Uint8Array<ArrayBuffer> };
  if (native.fromBase64) return native.fromBase64(base64);
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

export async function unpack(id: string): Promise<Uint8Array> {
  const inflater = new DecompressionStream("gzip");
  const writer = inflater.writable.getWriter();
  const [inflated] = await Promise.all([
    new Response(inflater.readable).arrayBuffer(),
    writer.write(decodeBase64(embedded(id))),
    writer.close(),
  ]);
  return new Uint8Array(inflated);
}

export class Columns {
  private position = 0;

  constructor(private readonly bytes: Uint8Array) {}

  private next(): number {
    let byte = this.bytes[this.position++];
    let value = byte & 0x7f;
    for (let scale = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.bytes[this.position++];
      value += (byte & 0x7f) * scale;
    }
    return value;
  }

  private nextSigned(): number {
    const isNegative = this.bytes[this.position] & 1;
    const half = this.next() / 2;
    return isNegative ? -half - 0.5 : half;
  }

  /** `room` more items follow those that are read. */
  numbers(length: number, room = 0): Uint32Array {
    const column = new Uint32Array(length + room);
    for (let index = 0; index < length; index++) column[index] = this.next();
    return column;
  }

  /** Each is stored as its difference from the one before. */
  sums(length: number): Uint32Array {
    const column = new Uint32Array(length);
    for (let index = 0, sum = 0; index < length; index++) column[index] = sum += this.nextSigned();
    return column;
  }

  amounts(length: number, signed: boolean): Float64Array {
    const column = new Float64Array(length);
    for (let index = 0; index < length; index++)
      column[index] = signed ? this.nextSigned() : this.next();
    return column;
  }
}
