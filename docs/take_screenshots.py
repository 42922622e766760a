"""Take the pictures of the tutorial and the README again, by clicking through the real window.

xvfb-run -s '-screen 0 1366x768x24' python docs/take_screenshots.py
"""

import sys
from pathlib import Path

import napari
import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from gui.driving import User

IMAGES = Path(__file__).with_name("images")


def picture_of(user: User, whole: bool = False) -> Image.Image:
    """Unless `whole`, without napari's own panels on the left."""
    picture = Image.fromarray(user.viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    corner = user.canvas.mapTo(user.dock.window(), user.canvas.rect().topLeft())
    return (
        picture if whole else picture.crop((corner.x(), corner.y(), picture.width, corner.y() + user.canvas.height()))
    )


def save(user: User, name: str, whole: bool = False) -> None:
    user.pause_for(0.5)
    picture_of(user, whole).save(IMAGES / f"{name}.png", optimize=True)
    print(f"{name}: {user.status} {user.panels.objects.summary.text()}")


def record_run(user: User) -> None:
    """Step through a run with Inspect open, and keep a picture of every iteration."""
    user.press("Run", settle=False)
    user.session.control.paused, frames = True, []
    while user.session.job is not None:
        user.wait_until(
            lambda: (
                user.session.job is None or (user.session.has_news and user.display.view.frame.iteration > len(frames))
            )
        )
        user.pause_for(0.05)
        frames.append(picture_of(user))
        user.session.control.steps_asked += 1
    frames = [frame.resize((frame.width * 3 // 4, frame.height * 3 // 4), Image.Resampling.LANCZOS) for frame in frames]
    palette = Image.fromarray(np.vstack(frames[::8])).quantize(64)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(IMAGES / "inspect.gif", save_all=True, append_images=rest, duration=[100] * len(rest) + [2500], loop=0)


def main() -> None:
    viewer = napari.Viewer()
    viewer.theme = "dark"
    user = User(viewer)
    viewer.window.resize(1366, 740)
    user.pause_for(0.5)
    viewer.open_sample("napari-mmseg", "nuclei")
    save(user, "tutorial-open")

    user.run()
    user.press("Inspect")
    record_run(user)
    user.press("Inspect")
    user.rename(1, "background")
    user.rename(user.state.n_classes, "nuclei")
    user.point_at((300, 240))
    save(user, "window", whole=True)

    timeline = user.panels.history.timeline
    user.press("Inspect")
    user.drag(timeline, timeline.maximum() * 2 // 3)
    view = user.panels.maps.inspect_view
    view.camera.zoom_at(view.maps["labels"].size(), 0, 0, 2.5)
    view.maps["labels"].picked.emit(118, 80)
    save(user, "tutorial-inspect")
    user.drag(timeline, timeline.maximum())

    user.open_tab("Paint")
    user.paint(user.state.n_classes + 1, (122, 472), (136, 468))
    save(user, "tutorial-paint")
    user.press("Undo")

    user.open_tab("Objects")
    user.press("Find objects")
    print(user.panels.objects.summary.text())
    user.press("Drop at border")
    user.settle()
    save(user, "tutorial-objects")

    viewer.layers.clear()
    viewer.open_sample("napari-mmseg", "retina")
    user.run()
    user.open_tab("Pick")
    user.pick("dark-lines")
    save(user, "tutorial-pick")
    viewer.close()


if __name__ == "__main__":
    main()
