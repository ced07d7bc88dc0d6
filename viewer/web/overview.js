// The strip that shows the whole trace's activity, and where the view is in it.

import { wholeView } from "./app.js";
import { byId, drag, sharpContext } from "./dom.js";

/** @param {import("./app.js").App} app */
export function connectOverview(app) {
  const canvas = byId("overview");
  const draw = () => {
    const { context, width, height, theme } = sharpContext(canvas);
    const { info, view } = app.state;
    const whole = wholeView(info);
    const x = (/** @type {number} */ time) => ((time - whole.from) * width) / (whole.to - whole.from);
    const [first, step] = [x(info.span[0]), (x(info.span[1]) - x(info.span[0])) / info.overview.length];
    const [most, activity] = [Math.max(...info.overview), new Path2D()];
    info.overview.forEach((open, bin) => {
      if (open > 0)
        activity.rect(first + bin * step, height, step, -Math.max((open / most) * (height - 6), 2));
    });
    const [left, length] = [x(view.from), Math.max(x(view.to) - x(view.from), 2)];
    [context.fillStyle, context.globalAlpha] = [theme("dim"), 0.35];
    context.fill(activity);
    [context.fillStyle, context.strokeStyle, context.globalAlpha] = [theme("wash"), theme("accent"), 1];
    if (view.to - view.from === whole.to - whole.from) return;
    context.fillRect(left, 0, length, height);
    context.strokeRect(left, 0.5, length, height - 1);
  };
  app.watch(["info", "view", "theme"], draw);
  new ResizeObserver(draw).observe(canvas);

  // Dragging the view's frame moves it, dragging elsewhere draws a new one, and a click centres it.
  canvas.addEventListener("pointerdown", (down) => {
    const [whole, { from, to }] = [wholeView(app.state.info), app.state.view];
    const timeAt = (/** @type {PointerEvent} */ event) =>
      whole.from + ((whole.to - whole.from) * event.offsetX) / canvas.clientWidth;
    const grabbed = timeAt(down);
    const moves = grabbed >= from && grabbed <= to && to - from < whole.to - whole.from;
    const isClick = (/** @type {PointerEvent} */ event) => Math.abs(event.clientX - down.clientX) < 3;
    drag(
      down,
      (event) => {
        if (moves) app.show(from + timeAt(event) - grabbed, to - from);
        else if (!isClick(event))
          app.show(Math.min(grabbed, timeAt(event)), Math.abs(timeAt(event) - grabbed));
      },
      (event) => isClick(event) && app.show(grabbed - (to - from) / 2, to - from),
    );
  });
}
