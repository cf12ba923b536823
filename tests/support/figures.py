"""Checks that a figure's text can be read."""

from itertools import combinations

from matplotlib.text import Text


def list_texts(figure):
    """Return the texts that are drawn. An axis keeps labels for ticks beyond its limits too, which are not."""
    hidden = set()
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            shown = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high and axes.axison]
            others = [tick for tick in (*axis.majorTicks, *axis.minorTicks) if tick not in shown]
            hidden |= {label for tick in others for label in (tick.label1, tick.label2)}
    return [
        text for text in figure.findobj(Text) if text.get_visible() and text.get_text().strip() and text not in hidden
    ]


def find_faults(figure):
    """Return each text that is under 7 points, is cut off or overlaps another, and each line that leaves its axes."""
    figure.draw_without_rendering()
    boxes = {text: Text.get_window_extent(text).padded(-0.5) for text in list_texts(figure)}
    faults = [f"small: {text}" for text in boxes if text.get_fontsize() < 7]
    faults += [f"cut: {text}" for text, box in boxes.items() if not _holds(figure.bbox, box.get_points())]
    faults += [f"overlap: {a}, {b}" for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]
    for axes in figure.axes:
        for bars in axes.collections:
            ends = [end for segment in getattr(bars, "get_segments", list)() for end in segment]
            if ends and not _holds(axes.bbox.padded(1), bars.get_transform().transform(ends)):
                faults.append(f"clipped: {bars}")
    return faults


def _holds(box, points):
    return all(box.contains(x, y) for x, y in points)
