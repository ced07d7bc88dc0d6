// The page's state, and who is told when it changes.

import { chosenTracks, processOf, relocated, threadKey } from "./tracks.js";

/** @import {Found, Info, Scope, Source, Span} from "./types.js" */

const SHORTEST_VIEW_NS = 20;
const MOST_EVENTS_SUMMED_UNASKED = 20e6;

/**
 * @typedef {object} State
 * @property {Info} info
 * @property {Span} view
 * @property {number} scroll
 * @property {Found | null} selected
 * @property {Found | null} linked the selection's launch, or its GPU work
 * @property {Found | null} uncovered what a link led to, whose track shows whatever the filter
 * @property {number} reveals counts the requests to scroll to the selection
 * @property {number} jumps counts the moves that Back undoes
 * @property {Span | null} span
 * @property {boolean} isChoosingSpan
 * @property {string} search
 * @property {string} filter
 * @property {string[]} collapsed
 * @property {string[]} pinned
 * @property {string[]} merged the domains that are shown across threads
 * @property {string} tab
 * @property {boolean} group
 * @property {string} theme
 * @property {string} problem the last error, shown among the warnings
 */

/** @param {Info} info */
export function wholeView({ span: [first, last] }) {
  const margin = Math.ceil((last - first) / 100) + SHORTEST_VIEW_NS / 2;
  return { from: first - margin, to: last + margin };
}

/** @param {Info} info */
export function openingView(info) {
  const whole = wholeView(info);
  const [from, to] = info.focus ?? [whole.from, whole.to];
  return { from: Math.max(from, whole.from), to: Math.min(to, whole.to) };
}

/**
 * Statistics take a pass over the whole trace, so a large one does not open on them.
 * @param {Info} info
 */
export function defaults({ tracks, numbered, coarse }) {
  const events = tracks.reduce((sum, track) => sum + track.count, 0);
  return { tab: coarse || events > MOST_EVENTS_SUMMED_UNASKED ? "details" : "stats", group: numbered };
}

export class App {
  /** @type {{keys: (keyof State)[], react: () => void}[]} */
  #watchers = [];
  /** @type {Promise<unknown>} */
  #lastAction = Promise.resolve();

  /**
   * @param {Source} source
   * @param {Info} info
   */
  constructor(source, info) {
    this.source = source;
    /** @type {Readonly<State>} */
    this.state = {
      info,
      view: openingView(info),
      scroll: 0,
      selected: null,
      linked: null,
      uncovered: null,
      reveals: 0,
      jumps: 0,
      span: null,
      isChoosingSpan: false,
      search: "",
      filter: "",
      collapsed: [],
      pinned: [],
      merged: [],
      theme: "",
      problem: "",
      ...defaults(info),
    };
  }

  /** @param {Partial<State>} changes */
  update(changes) {
    const before = this.state;
    this.state = {
      ...before,
      ...("selected" in changes && changes.selected !== before.selected && { linked: null }),
      ...("filter" in changes && changes.filter !== before.filter && { uncovered: null, scroll: 0 }),
      ...changes,
    };
    const after = /** @type {State} */ (this.state);
    for (const key of /** @type {const} */ (["selected", "linked", "uncovered"]))
      after[key] = relocated(after.info, after[key]);
    for (const { keys, react } of this.#watchers) if (keys.some((key) => before[key] !== after[key])) react();
  }

  /**
   * Calls `react` now, and after each change to one of `keys`.
   * @param {(keyof State)[]} keys
   * @param {() => void} react
   */
  watch(keys, react) {
    this.#watchers.push({ keys, react });
    react();
  }

  /**
   * @param {"collapsed" | "pinned" | "merged"} list
   * @param {string} key
   */
  toggle(list, key) {
    const keys = this.state[list];
    this.update({ [list]: keys.includes(key) ? keys.filter((other) => other !== key) : [...keys, key] });
  }

  /**
   * Shows that much time, from as near `from` as the trace allows.
   * @param {number} from
   * @param {number} length
   */
  show(from, length) {
    const whole = wholeView(this.state.info);
    const kept = Math.round(Math.min(Math.max(length, SHORTEST_VIEW_NS), whole.to - whole.from));
    const start = Math.round(Math.min(Math.max(from, whole.from), whole.to - kept));
    this.update({ view: { from: start, to: start + kept } });
  }

  /**
   * @param {number} factor above one to see more time
   * @param {number} anchor the share of the view's width that stays in place
   */
  zoom(factor, anchor) {
    const { from, to } = this.state.view;
    const length = Math.max((factor > 1 ? Math.ceil : Math.floor)((to - from) * factor), SHORTEST_VIEW_NS);
    this.show(from + (to - from - length) * anchor, length);
  }

  /** @param {number} share of the view's width */
  pan(share) {
    const { from, to } = this.state.view;
    this.show(from + (to - from) * share, to - from);
  }

  /**
   * Runs an action after those before it have their answers, so that quick presses all count.
   * Its error is shown among the warnings.
   * @param {() => unknown} action
   */
  inTurn(action) {
    this.#lastAction = this.#lastAction
      .then(action)
      .catch((error) => this.update({ problem: error.message }));
  }

  /** @returns {Scope} what statistics cover */
  scope() {
    const { info, span, filter, group } = this.state;
    return { span, tracks: chosenTracks(info, filter), group };
  }

  /**
   * Makes a move that Back undoes.
   * @param {() => void} move
   */
  jump(move) {
    this.update({ jumps: this.state.jumps + 1 });
    move();
  }

  focus() {
    const { selected, span } = this.state;
    const target = selected ? { from: selected.start, to: selected.start + selected.duration } : span;
    if (!target) return;
    const length = (target.to - target.from || (this.state.view.to - this.state.view.from) / 10) * 1.15;
    this.show((target.from + target.to - Math.max(length, SHORTEST_VIEW_NS)) / 2, length);
  }

  /**
   * Selects an event, uncovers its track, and moves the view only as far as it takes to see some of it.
   * @param {Found | null} given
   */
  stepTo(given) {
    const { info, collapsed, reveals, view } = this.state;
    const found = relocated(info, given);
    if (!found) return;
    const [{ thread, domain }, { key, host }] = [info.tracks[found.track], processOf(info, found.track)];
    const around = [threadKey(info, thread), `${key}@${domain}`, key, `host ${host}`];
    if (collapsed.some((block) => around.includes(block)))
      this.update({ collapsed: collapsed.filter((block) => !around.includes(block)) });
    if (this.scope().tracks?.[found.track] === false) this.update({ uncovered: found });
    this.update({ selected: found, tab: "details", problem: "", reveals: reveals + 1 });
    const { from, to } = view;
    const middle = found.start + found.duration / 2;
    const length = found.duration > 0 && found.duration < (to - from) / 400 ? found.duration * 20 : to - from;
    if (length < to - from || found.start > to || found.start + found.duration < from)
      this.show(middle - length / 2, length);
  }

  /**
   * Follows a link to an event, and shows all of it.
   * @param {Found | null} found
   */
  goTo(found) {
    if (!found) return;
    this.jump(() => {
      this.stepTo(found);
      const { from, to } = this.state.view;
      if (found.duration > to - from) this.focus();
      else if (found.start < from || found.start + found.duration > to)
        this.show(found.start + (found.duration - (to - from)) / 2, to - from);
    });
  }
}
