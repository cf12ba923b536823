// The reader's choices, from which both the controls and what they show are drawn, so that the two always agree.
// A user's text reaches the page only as text nodes, and reaches Plotly only through `escapeMarkup`.
const byId = id => document.getElementById(id);
const scores = JSON.parse(byId("scores").textContent);

// Each menu's choice is an index, under the menu's id. The history keeps them for when the reader comes back.
const state = { chapter: scores.first, exampleChapter: scores.first, unticked: [], search: "", page: 0 };
if (history.state?.report === byId("scores").textContent.length) Object.assign(state, history.state.choices);

function saveState() {
  history.replaceState({ report: byId("scores").textContent.length, choices: state }, "");
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Fills a menu and returns the index of its choice. A menu with nothing to choose is hidden.
function offer(id, texts, usual = 0) {
  const menu = byId(id);
  if (!(state[id] < texts.length)) state[id] = usual;
  const isFilled = menu.options.length === texts.length && texts.every((text, at) => menu.options[at].textContent === text);
  if (!isFilled) menu.replaceChildren(...texts.map(text => element("option", {}, text)));
  menu.selectedIndex = state[id];
  menu.parentNode.hidden = texts.length < 2;
  return state[id];
}

// Records some choices, and draws their view again. One that is `undefined` goes back to the usual.
function choose(view, choices) {
  Object.assign(state, choices);
  saveState();
  view.draw();
}

// A view has `draw`, `listen`, and `menus`, which gives each menu the other choices that a change in it resets.
function startControls(views) {
  document.querySelectorAll(".scripted").forEach(part => (part.hidden = false));
  document.querySelector("form").onsubmit = event => event.preventDefault();
  // A link within the page starts an empty entry in the history. This event comes at once, while "hashchange" waits
  // in a queue, and is lost if the reader leaves first.
  addEventListener("popstate", saveState);
  for (const view of views) {
    for (const [id, resets] of Object.entries(view.menus))
      byId(id).oninput = () => choose(view, { ...structuredClone(resets), [id]: byId(id).selectedIndex });
    view.draw();
    view.listen();
  }
}
