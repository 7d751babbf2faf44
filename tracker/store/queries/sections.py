"""Answers that are several tables."""

from collections.abc import Mapping

import pandas as pd


def stack_sections(sections: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One table, whose `section` column says where each row came from."""
    # As objects, whole numbers stay whole beside the blanks of other sections.
    stacked = pd.concat({title: frame.astype(object) for title, frame in sections.items()})
    return stacked.droplevel(1).rename_axis("section").reset_index()
