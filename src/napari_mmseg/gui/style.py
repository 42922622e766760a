"""What the docks add to napari's style sheet."""

from napari.utils.theme import get_theme

_RULES = """
QPushButton#main {{ background: {current}; font-weight: bold; }}
QPushButton#main:hover {{ background: {highlight}; }}
QPushButton#main:disabled {{ background: {foreground}; }}
QPushButton:checked {{ background: {current}; }}
QPushButton#switch {{ background: transparent; border: 1px solid {highlight}; border-radius: 9px; padding: 1px 6px; }}
QPushButton#switch:hover {{ background: {foreground}; }}
QPushButton#switch:checked {{ background: {current}; border-color: {current}; }}
QPushButton#fold, QPushButton#fold:checked {{ background: transparent; text-align: left; padding: 1px 0px; }}
QPushButton#fold:disabled {{ background: transparent; border: none; color: {highlight}; }}
QToolButton#thumbnail {{ background: transparent; border: 2px solid transparent; border-radius: 3px; padding: 0px; }}
QToolButton#thumbnail:hover {{ background: {foreground}; }}
QToolButton#thumbnail:checked {{ background: {current}; }}
QFrame#overlay {{ background: {background}; }}
QLabel#title {{ font-weight: bold; }}
QLabel#caption {{ color: {faint}; font-size: 11px; }}
QLabel#hint {{ color: {faint}; }}
QLabel#problem {{ border-left: 3px solid {error}; padding-left: 4px; font-weight: bold; }}
QProgressBar {{ border: none; background: {foreground}; min-height: 4px; padding: 0px; margin: 0px; }}
QProgressBar::chunk {{ background: {current}; }}
QTabWidget::pane {{ border: none; }}
QTabBar::tab {{ padding: 4px 5px; min-width: 0px; }}
QHeaderView::section {{ padding: 1px 6px; }}
QTableView::item:selected, QListView::item:selected {{ background: {current}; color: {text}; }}
"""


def style_sheet(theme_id: str) -> str:
    theme = get_theme(theme_id)
    names = ("current", "highlight", "background", "foreground", "error", "text")
    colours = {name: getattr(theme, name).as_hex() for name in names}
    return _RULES.format(faint="rgba({}, {}, {}, 180)".format(*theme.text.as_rgb_tuple()), **colours)
