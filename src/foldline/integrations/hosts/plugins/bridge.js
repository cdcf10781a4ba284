// The host's end of the bridge: a foldline process, and one JSON value a line.

import { spawn } from "node:child_process";
import { homedir } from "node:os";
import { createInterface } from "node:readline";

// Written by `foldline install`: how to start the bridge, and the recall tool's definition.
import installation from "./installation.js";

// What a job may take beyond the time that it gives the model, before the process is ended.
const GRACE_SECONDS = 30;
const STDERR_CHARS = 2000;

export const recallTool = { ...installation.tool, label: "Recall" };

/** The recall tool's result. `briefs` come from the session's own records, oldest first. */
export async function recall(host, briefs, args, signal) {
  const { text } = await run({ job: "recall", host, briefs, arguments: args }, { signal });
  return toolResult(text);
}

export const toolResult = (text) => ({ content: [{ type: "text", text }], details: {} });

/**
 * Resolves to the job's result, and rejects if foldline fails, hangs or is gone.
 * `complete({system, messages}, signal)` resolves to `{text, stop, error}`; calls may overlap.
 */
export async function run(job, { complete, signal } = {}) {
  const ended = new AbortController();
  const overdue = new AbortController();
  const givenUp = AbortSignal.any([overdue.signal, signal].filter(Boolean));
  const bridge = start(givenUp);
  setTimeout(() => overdue.abort(), ((job.seconds ?? 0) + GRACE_SECONDS) * 1000).unref();
  try {
    bridge.write(job);
    for await (const line of bridge.lines) {
      const { result, completion } = JSON.parse(line) ?? {};
      if (result) return result;
      if (!completion || !complete) throw new Error("foldline failed: its answer makes no sense");
      bridge.answer(completion, complete, AbortSignal.any([givenUp, ended.signal]));
    }
    throw new Error(`foldline failed: ${await bridge.lastWords}`);
  } finally {
    ended.abort();
    bridge.close();
  }
}

/** With `unref`, the process does not keep the host from ending. */
export function start(signal, { unref = false } = {}) {
  const [program, ...args] = installation.command;
  // Not the host's folder: a project that the user has merely opened must not configure foldline.
  const options = { cwd: homedir(), signal, killSignal: "SIGKILL", windowsHide: true };
  const child = spawn(program, args, options);
  let stderr = "";
  child.stderr.setEncoding("utf8").on("data", (text) => {
    stderr = (stderr + text).slice(-STDERR_CHARS);
  });
  // Unheard, a broken pipe would take the host down. `lastWords` has the cause.
  child.stdin.on("error", () => {});
  if (unref) for (const part of [child, ...child.stdio]) part.unref();
  const write = (value) => child.stdin.write(`${JSON.stringify(value)}\n`);
  const lastLine = () => stderr.trim().split("\n").at(-1).replace(/^foldline: /, "");
  const causeOf = (code, killer) => {
    if (killer) return `it was ended by ${killer}`;
    // Only a failure explains itself; from 128 on, a status stands for a signal.
    return (code > 0 && code < 128 && lastLine()) || `exit ${code}`;
  };
  return {
    // Both end with the signal, since a process that the bridge left behind may hold its pipes open.
    lines: createInterface({ input: child.stdout, signal }),
    lastWords: new Promise((resolve) => {
      signal.addEventListener("abort", () => resolve("it was stopped before it answered"));
      child.on("error", (error) => resolve(error.message));
      child.on("close", (code, killer) => resolve(causeOf(code, killer)));
    }),
    write,
    async answer({ id, ...request }, complete, signal) {
      const failed = (error) => ({ stop: "error", error: String(error?.message ?? error) });
      write({ id, ...(await complete(request, signal).catch(failed)) });
    },
    close: () => child.stdin.end(),
  };
}
