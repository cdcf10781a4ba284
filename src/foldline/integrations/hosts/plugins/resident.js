// The host's end of the bridge that stays: one process serves every turn, and is replaced if it dies.

import { isDeepStrictEqual } from "node:util";

import { start } from "./bridge.js";

// A turn goes on without foldline after this long, unless the host's own model is still writing.
const PATIENCE_MS = 30_000;
const MOST_SESSIONS = 32;

/** Sets the newest entry of a map of limited size. Gives the key that made room for it, if any. */
export function keep(map, key, value, most = MOST_SESSIONS) {
  map.delete(key);
  map.set(key, value);
  const [oldest] = map.size > most ? map.keys() : [];
  map.delete(oldest);
  return oldest;
}

/** The process ended of itself, so another may do better. */
class Died extends Error {}

export class Resident {
  #running;
  #host;

  /**
   * Resolves to `{view}`, to `{}` if the history can go as it is, or to `{text}` for a recall.
   * A view lists `{at}` for a message that stays, `{at, message}` for an edit, or `{message}`.
   * The latest `host.complete(request, signal)` and `host.log(line)` serve the background's work.
   */
  ask(turn, host) {
    this.#host = host;
    return this.#askOnce(turn).catch((error) => {
      const isClosed = !this.#running;
      if (isClosed || !(error instanceof Died)) throw error;
      return this.#askOnce(turn);
    });
  }

  #askOnce(turn) {
    if (!this.#running?.isAlive()) this.#running = run(() => this.#host);
    return this.#running.ask(turn);
  }

  /** A summary under way is left to the next process. */
  close() {
    this.#running?.close();
    this.#running = undefined;
  }
}

function run(host) {
  const [killed, ended] = [new AbortController(), new AbortController()];
  const bridge = start(killed.signal, { unref: true });
  const waiting = new Map();
  // The histories that the process holds, and need not be sent again.
  const held = new Map();
  let calls = 0;
  let writing = 0;
  let seconds;

  async function answer(request) {
    writing += 1;
    const overdue = AbortSignal.timeout(Math.ceil(seconds * 1000));
    await bridge.answer(request, host().complete, AbortSignal.any([ended.signal, overdue]));
    writing -= 1;
  }

  async function listen() {
    bridge.write({ job: "stay" });
    for await (const line of bridge.lines) {
      const { call, result, error, completion, log } = JSON.parse(line);
      if (completion) answer(completion);
      else if (log) host().log(log);
      else if (result) waiting.get(call).resolve(result);
      else waiting.get(call).reject(new Error(`foldline failed: ${error}`));
    }
    return bridge.lastWords;
  }

  function end(cause, Failure = Error) {
    for (const { reject } of waiting.values()) reject(new Failure(`foldline failed: ${cause}`));
    ended.abort();
    killed.abort();
  }

  function ask({ session, messages, ...turn }) {
    const before = held.get(session) ?? [];
    const changed = messages.findIndex((message, at) => !isDeepStrictEqual(message, before[at]));
    const same = changed < 0 ? messages.length : changed;
    const call = calls++;
    seconds = turn.seconds;
    const timer = setInterval(() => writing || end("it did not answer in time"), PATIENCE_MS);
    return new Promise((resolve, reject) => {
      waiting.set(call, { resolve, reject });
      const forget = keep(held, session, [...messages]);
      bridge.write({ call, session, same, more: messages.slice(same), forget, turn });
    }).finally(() => {
      clearInterval(timer);
      waiting.delete(call);
    });
  }

  listen().then(
    (cause) => end(cause, Died),
    () => end("its answer makes no sense"),
  );
  return { ask, close: bridge.close, isAlive: () => !ended.signal.aborted };
}
