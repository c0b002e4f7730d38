const element = (id) => document.getElementById(id);
const [editor, examples, report] = ["spec", "examples", "report"].map(element);
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
const picked = () => examples.selectedOptions[0].dataset;
const draftKey = () => `${examples.selectedOptions[0].parentNode.label}/${picked().path}`;
const running = {}; // the newest job of each kind
let solvedText = null, typing = null;

async function ask(path, method = "GET", order = undefined) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(order) }).catch(() => {
    throw new Error("the playground has stopped; start it again with pinngen serve");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.cause);
  return answer;
}

// Runs a job on the editor's text, and gives its last state. A newer job of its kind cancels it.
async function run(kind, onState = () => {}) {
  const own = (running[kind] = {});
  const order = { text: editor.value, path: picked().path, tolerance: Number(element("tolerance").value) };
  try {
    const { job } = await ask(`/${kind}`, "POST", order);
    for (;;) {
      await pause(100);
      if (running[kind] !== own) return { ...(await ask(job, "DELETE")), cancelled: true };
      const state = await ask(job);
      onState(state);
      if (state.done) return { ...state, url: `${job}/${encodeURIComponent(state.file)}` };
    }
  } catch ({ message }) {
    return { error: { cause: message }, cancelled: running[kind] !== own };
  }
}

function make(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

function showMessages(kind, messages) {
  const lines = [...element("lines").children];
  lines.forEach((line) => (line.className = ""));
  const notes = messages.map(({ line, column, cause, fix }) => {
    lines[line - 1]?.classList.add(kind);
    const text = (line ? `Line ${line}, column ${column}: ` : "") + cause + (fix ? `\nFix: ${fix}` : "");
    return Object.assign(make("p", text, kind), { onclick: () => lines[line - 1]?.scrollIntoView({ block: "center" }) });
  });
  element("messages").replaceChildren(...notes);
}

async function check() {
  const state = await run("check");
  if (state.cancelled) return;
  if (state.statement) element("statement").innerHTML = state.statement; // escaped by the server
  element("statement").classList.toggle("stale", !state.statement);
  if (state.error) showMessages("error", [state.error]);
  else if (state.doubts.length) showMessages("doubt", state.doubts);
  else showMessages("fine", [{ cause: "No faults found." }]);
}

function edited() {
  element("lines").replaceChildren(...editor.value.split("\n").map((line) => make("div", line)));
  element("messages").replaceChildren(make("p", "Checking…"));
  report.classList.toggle("stale", editor.value !== solvedText);
  sessionStorage.setItem(draftKey(), editor.value);
  running.check = null;
  clearTimeout(typing);
  typing = setTimeout(check, 350);
}

function pick() {
  editor.value = sessionStorage.getItem(draftKey()) || picked().text;
  running.solve = null;
  report.hidden = true;
  element("note").textContent = "Press Solve to see the solution.";
  edited();
}

function showBusy(busy, note) {
  element("solve").disabled = busy;
  element("cancel").disabled = element("progress").hidden = !busy;
  element("note").textContent = note;
}

async function solve() {
  const text = editor.value, started = Date.now();
  showBusy(true, "compiling");
  const state = await run("solve", ({ progress = "compiling", fraction }) => {
    showBusy(true, `${((Date.now() - started) / 1000).toFixed(0)} s · ${progress}`);
    if (fraction) element("progress").value = fraction;
    else element("progress").removeAttribute("value");
  });
  if (state.cancelled) return showBusy(false, "Cancelled.");
  showBusy(false, state.error ? `Not solved: ${state.error.cause}` : "");
  if (state.error) return showMessages("error", [state.error]);
  solvedText = text;
  element("note").append(Object.assign(make("a", "Save the report"), { href: state.url, download: "" }));
  report.contentWindow.location.replace(state.url);
}

report.onload = () => {
  if (solvedText === null) return;
  const page = report.contentDocument.documentElement;
  page.classList.add("embedded");
  report.hidden = false;
  report.classList.toggle("stale", editor.value !== solvedText);
  new report.contentWindow.ResizeObserver(() => (report.style.height = `${page.offsetHeight + 1}px`)).observe(page);
  element("status").scrollIntoView({ behavior: "smooth" });
};

element("download").onclick = async () => {
  const state = await run("build");
  if (state.cancelled) return;
  if (state.error) showMessages("error", [state.error]);
  else Object.assign(make("a", ""), { href: state.url, download: state.file }).click();
};
element("solve").onclick = solve;
element("cancel").onclick = () => (running.solve = null);
editor.oninput = edited;
examples.onchange = pick;
document.onkeydown = ({ key, ctrlKey, metaKey }) => {
  if (key === "Enter" && (ctrlKey || metaKey)) element("solve").click();
};
pick();
