// foldline for pi: gives each request its view, writes pi's own summaries, and adds the recall tool.

import { recall, recallTool, run, toolResult } from "./bridge.js";
import { Resident } from "./resident.js";

// pi sets no limit of its own. After this long the brief is made without the model.
const SUMMARY_SECONDS = 300;
const USUAL_RESERVE = 16_384;
// pi cuts a reply off where the window ends by its own estimate, less this margin.
const PI_MARGIN = 4_096;
// It takes 3.5 characters for a token, where foldline may take 5.
const TOKENS_PER_PI_TOKEN = 3.5 / 5;

export default function register(pi) {
  const resident = new Resident();
  // What the latest request's view was made from, if foldline made it.
  let turn;

  pi.on("context", async ({ messages }, ctx) => {
    turn = undefined;
    try {
      const asked = turnFor(pi, ctx, messages);
      if (!asked) return;
      const { view } = await resident.ask(asked, hostFor(pi, ctx));
      turn = asked;
      return view && { messages: view.map(({ at, message }) => message ?? messages[at]) };
    } catch (error) {
      ctx.ui.notify(`${error.message}. pi sends the history as it is.`, "warning");
    }
  });

  pi.on("session_shutdown", () => resident.close());

  pi.on("session_before_compact", async (event, ctx) => {
    // The next view is made to fit, so nobody need wait.
    if (turn && event.reason === "threshold" && lastViewFitted(event, ctx)) return { cancel: true };
    try {
      return { compaction: await compact(event, ctx, pi.getActiveTools()) };
    } catch (error) {
      if (event.signal.aborted) return { cancel: true };
      ctx.ui.notify(`${error.message}. pi writes this summary itself.`, "warning");
    }
  });

  pi.registerTool({
    ...recallTool,
    promptSnippet: "Search or read what was compacted out of this conversation",
    annotations: { readOnlyHint: true },
    async execute(_id, args, signal, _onUpdate, ctx) {
      if (turn) {
        const { text } = await resident.ask({ ...turn, arguments: args ?? {} }, hostFor(pi, ctx));
        return toolResult(text);
      }
      const records = ctx.sessionManager.getBranch().filter(({ type }) => type === "compaction");
      return recall("pi", records.map(({ summary }) => summary), args, signal);
    },
  });

  pi.registerCommand("foldline", {
    description: "Check that foldline is working",
    handler: (_args, ctx) =>
      run({ job: "check" }).then(
        ({ text }) => ctx.ui.notify(text, "info"),
        (error) => ctx.ui.notify(error.message, "error"),
      ),
  });
}

/** Nothing, if the user has switched automatic compaction off. */
function turnFor(pi, ctx, messages) {
  const { enabled = true, reserveTokens = USUAL_RESERVE } = pi.getSettings().compaction ?? {};
  const { provider, id, contextWindow } = ctx.model;
  if (!enabled || !(contextWindow > 0)) return;
  const active = pi.getActiveTools();
  const tools = pi.getAllTools().filter(({ name }) => active.includes(name));
  const fixed = (ctx.getSystemPrompt().length + JSON.stringify(tools).length) / 4;
  const room = Math.max(contextWindow - reserveTokens, contextWindow / 2) - fixed;
  return {
    host: "pi",
    session: ctx.sessionManager.getSessionId(),
    agent: provider,
    messages,
    model: { name: id, window: Math.round(room) },
    summarizer: summarizerFor(ctx.model),
    seconds: SUMMARY_SECONDS,
    workspace: ctx.cwd,
    recall: active.includes(recallTool.name),
  };
}

/** With a window in which pi leaves room for the summary. */
function summarizerFor({ id, contextWindow }) {
  const usable = Math.max(contextWindow - PI_MARGIN, contextWindow / 2);
  return { name: id, window: Math.round(usable * TOKENS_PER_PI_TOKEN) };
}

function hostFor(pi, { modelRegistry, ui }) {
  return {
    async complete({ agent: provider, model, ...request }, signal) {
      const lent = { modelRegistry, model: modelRegistry.find(provider, model) };
      const reply = await ask(lent, request, signal);
      pi.appendUsage({ kind: "compaction", provider, model, usage: reply.usage });
      return answerIn(reply);
    },
    log: (line) => ui.notify(line, "info"),
  };
}

/** By the provider's count, with half the reserve to spare. Otherwise foldline's estimate is off. */
function lastViewFitted({ branchEntries, preparation }, ctx) {
  const usage = branchEntries.findLast(({ message }) => message?.role === "assistant")?.message.usage;
  const sent = usage?.input + usage?.cacheRead + usage?.cacheWrite;
  return sent < ctx.model.contextWindow - preparation.settings.reserveTokens / 2;
}

async function compact({ preparation, customInstructions, signal }, ctx, tools) {
  const { firstKeptEntryId, tokensBefore, settings } = preparation;
  const job = {
    job: "pi",
    messages: [...preparation.messagesToSummarize, ...preparation.turnPrefixMessages],
    previous: preparation.previousSummary,
    instructions: customInstructions,
    model: { name: ctx.model.id, window: ctx.model.contextWindow },
    summarizer: summarizerFor(ctx.model),
    seconds: SUMMARY_SECONDS,
    workspace: ctx.cwd,
    recall: tools.includes(recallTool.name),
    reservedTokens: settings.reserveTokens,
  };
  let usage;
  const complete = async (request, signal) => {
    const reply = await ask(ctx, request, signal);
    usage = sum(usage, reply.usage);
    return answerIn(reply);
  };
  const { text, line, report } = await run(job, { complete, signal });
  ctx.ui.notify(line, report.method === "model" ? "info" : "warning");
  return { summary: text, firstKeptEntryId, tokensBefore, usage, details: { foldline: report } };
}

function ask(ctx, { system, messages }, signal) {
  const { api, provider, id: model } = ctx.model;
  const usage = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, totalTokens: 0 };
  const inPiForm = ({ role, content }) => ({
    role,
    content: [{ type: "text", text: content }],
    timestamp: Date.now(),
    ...(role === "assistant" && { api, provider, model, usage, stopReason: "stop" }),
  });
  const context = { systemPrompt: system, messages: messages.map(inPiForm) };
  // No later request starts like this one, so a cache write would only cost.
  const options = { signal, cacheRetention: "none", sessionId: crypto.randomUUID() };
  return ctx.modelRegistry.streamSimple(ctx.model, context, options).result();
}

function answerIn({ content, stopReason, errorMessage }) {
  const text = content.map((block) => (block.type === "text" ? block.text : "")).join("");
  return { text, stop: stopReason, error: errorMessage };
}

/** Adds two usage records field by field, so that pi's totals count the summary's cost. */
function sum(total, more) {
  if (typeof more === "number") return (total ?? 0) + more;
  const fields = Object.entries(more ?? {}).filter(([, value]) => value != null);
  return { ...total, ...Object.fromEntries(fields.map(([k, v]) => [k, sum(total?.[k], v)])) };
}
