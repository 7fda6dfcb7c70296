import { appendFileSync } from "node:fs";

// typed returns value, after writing it to seen.ts as a literal of one of the SDK's
// types. The SDK checks nothing when it runs, so the compiler does that afterwards.
export function typed(module, type, value) {
  appendFileSync("seen.ts", `(${JSON.stringify(value)}) satisfies import("@portone/server-sdk/${module}").${type};\n`);
  return value;
}
