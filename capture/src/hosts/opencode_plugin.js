// Passes OpenCode's events to Deedbook's hook.
// `deedbook hook install opencode` writes this file anew, and `hook uninstall` removes it.

import { spawn, spawnSync } from "node:child_process";

const HOOKS = {};

// How long a hook that only records may take.
const RECORDING_TIMEOUT_MS = 30_000;
// The longest delay that a timer takes.
const TIMEOUT_MS_MAX = 2 ** 31 - 1;
// A yes for good also answers the other requests that it covers, within this time.
const SAVED_RULE_MS_MAX = 200;
const AUTOMATIC_FLAGS = ["--auto", "--yolo", "--dangerously-skip-permissions"];

export const Deedbook = async ({ client, directory }) => {
  // By id, each session's parent and model, and whether a hook has been told of it.
  const sessions = new Map();
  // The calls whose start the hook has been told of. OpenCode repeats old calls, as in a fork.
  const running = new Set();
  // By id, each open request for permission: its call, and when it was made.
  const requests = new Map();
  // By call, how its request was answered.
  const permissions = new Map();

  // It leaves out the time in which a hook held OpenCode up, and no answer could be heard.
  let heldUpMs = 0;
  const clock = () => performance.now() - heldUpMs;

  const session = (id) => sessions.get(id) ?? sessions.set(id, {}).get(id);

  const payload = (event, id, fields) => {
    const known = session(id);
    known.isHeardOf = true;
    const common = { session_id: id, parent_session_id: known.parent, model: known.model };
    return JSON.stringify({ hook_event_name: event, cwd: directory, ...common, ...fields });
  };

  const warn = (message) => {
    if (process.argv.includes("run")) {
      console.error(message);
    } else {
      client.tui.showToast({ body: { message, variant: "warning" } }).catch(() => {});
    }
  };

  const passOnWarning = (output) => {
    const line = output.split("\n").find((line) => line.startsWith('{"systemMessage"'));
    if (line) warn(JSON.parse(line).systemMessage);
  };

  // It waits for the hook, as OpenCode waits for no handler of an event before it exits.
  const record = (event, id, fields) => {
    if (!HOOKS[event]) return;
    const input = payload(event, id, fields);
    const options = { input, encoding: "utf8", timeout: RECORDING_TIMEOUT_MS };
    const start = performance.now();
    const ran = spawnSync("/bin/sh", ["-c", HOOKS[event].command], options);
    heldUpMs += performance.now() - start;
    if (ran.status === 0) {
      passOnWarning(ran.stdout);
    } else {
      warn(`Deedbook's hook failed: ${ran.stderr?.trim() || ran.error || ran.signal}`);
    }
  };

  // Anything but the hook's yes blocks the call, and the agent is told why.
  const enforce = (event, id, fields) =>
    new Promise((allow, block) => {
      const { command, enforceWithinSeconds } = HOOKS[event];
      const child = spawn("/bin/sh", ["-c", command], { stdio: ["pipe", "ignore", "pipe"] });
      const fail = (cause) => block(new Error(`Deedbook blocked this call: ${cause}`));
      const giveUp = () => {
        child.kill();
        fail("the hook gave no answer in time");
      };
      const timer = setTimeout(giveUp, Math.min(enforceWithinSeconds * 1000, TIMEOUT_MS_MAX));
      let reason = "";
      child.stderr.setEncoding("utf8").on("data", (text) => (reason += text));
      child.on("error", fail);
      child.on("close", (status) => {
        clearTimeout(timer);
        if (status === 0) allow();
        else if (reason.includes("Deedbook blocked this call")) block(new Error(reason.trim()));
        else fail(reason.trim() || "the hook failed");
      });
      // A hook that has failed reads nothing, and its exit status says so.
      child.stdin.on("error", () => {});
      child.stdin.end(payload(event, id, fields));
    });

  const partUpdated = ({ type, sessionID, callID, tool, state }) => {
    const hasEnded = type === "tool" && ["completed", "error"].includes(state.status);
    if (hasEnded && running.delete(`${sessionID} ${callID}`)) {
      const call = { tool_name: tool, tool_use_id: callID, tool_input: state.input };
      const permission = permissions.get(`${sessionID} ${callID}`);
      permissions.delete(`${sessionID} ${callID}`);
      record("tool.execute.after", sessionID, { ...call, tool_response: state, permission });
    }
  };

  const replied = ({ sessionID, requestID, reply }) => {
    const request = requests.get(requestID);
    requests.delete(requestID);
    const known = session(sessionID);
    const now = clock();
    const by_saved_rule = reply === "always" && now - known.ruleSavedAt < SAVED_RULE_MS_MAX;
    if (reply === "always") known.ruleSavedAt = now;
    if (!request || !running.has(request.call)) return;
    const is_automatic_mode = AUTOMATIC_FLAGS.some((flag) => process.argv.includes(flag));
    const waited_ms = Math.round(now - request.askedAt);
    permissions.set(request.call, { reply, waited_ms, by_saved_rule, is_automatic_mode });
  };

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      session(sessionID).model = message.model?.modelID;
      record("chat.message", sessionID, { parts: parts.filter((part) => part.type === "text") });
    },

    "tool.execute.before": async ({ sessionID, callID, tool }, { args }) => {
      const event = "tool.execute.before";
      const call = { tool_name: tool, tool_use_id: callID, tool_input: args };
      if (HOOKS[event]?.enforceWithinSeconds) await enforce(event, sessionID, call);
      else record(event, sessionID, call);
      running.add(`${sessionID} ${callID}`);
    },

    // OpenCode's own `tool.execute.after` is not called for a call that fails or is refused.
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" || type === "session.updated") {
        session(properties.info.id).parent = properties.info.parentID;
      } else if (type === "message.part.updated") {
        partUpdated(properties.part);
      } else if (type === "permission.asked" && properties.tool) {
        const call = `${properties.sessionID} ${properties.tool.callID}`;
        requests.set(properties.id, { call, askedAt: clock() });
      } else if (type === "permission.replied") {
        replied(properties);
      } else if (type === "session.idle") {
        record(type, properties.sessionID);
      }
    },

    dispose: async () => {
      for (const [id, { isHeardOf }] of sessions) {
        if (isHeardOf) record("plugin.dispose", id);
      }
    },
  };
};
