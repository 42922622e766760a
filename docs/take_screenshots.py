"""Take the pictures of the tutorial and the README again, by clicking through the real window.

xvfb-run -s '-screen 0 1366x768x24' python docs/take_screenshots.py
"""

import sys
from pathlib import Path

import napari
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from gui.driving import User

IMAGES = Path(__file__).with_name("images")


def save(user: User, name: str, whole: bool = False) -> None:
    """Unless `whole`, without napari's own panels on the left."""
    user.pause_for(0.5)
    picture = Image.fromarray(user.viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    if not whole:
        corner = user.canvas.mapTo(user.dock.window(), user.canvas.rect().topLeft())
        picture = picture.crop((corner.x(), corner.y(), picture.width, corner.y() + user.canvas.height()))
    picture.save(IMAGES / f"{name}.png", optimize=True)
    print(f"{name}: {user.status} {user.panels.objects.summary.text()}")


def main() -> None:
    viewer = napari.Viewer()
    viewer.theme = "dark"
    user = User(viewer)
    viewer.window.resize(1366, 740)
    user.pause_for(0.5)
    viewer.open_sample("napari-mmseg", "nuclei")
    save(user, "tutorial-open")

    user.run()
    user.rename(1, "background")
    user.rename(user.state.n_classes, "nuclei")
    user.point_at((300, 240))
    save(user, "window", whole=True)

    user.drag(user.panels.history.timeline, user.panels.history.timeline.maximum() // 3)
    save(user, "tutorial-timeline")
    user.drag(user.panels.history.timeline, user.panels.history.timeline.maximum())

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
    user.pick("dark lines")
    save(user, "tutorial-pick")
    viewer.close()


if __name__ == "__main__":
    main()
