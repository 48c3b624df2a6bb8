"""The bundle as a user meets it: the engine's, and able to read a table.

The engine needs only numpy and numba, so it cannot read files itself.
"""

import os
from typing import TYPE_CHECKING, Any

from nextrow.engine import bundle as engine

if TYPE_CHECKING:
    import pandas as pd

    from nextrow.datasets.prices.stream import PriceStream


class Bundle(engine.Bundle):
    __doc__ = engine.Bundle.__doc__

    def predict(self, table: Any, **options: Any) -> "pd.DataFrame":
        """Predict each row of a table, from the rows and the labels that came before it.

        The rows are played in time order, as serving would meet them. Features that look back
        have only this table's rows to look at, so give it the history that they need.

        Parameters
        ----------
        table : path or data frame
            It has the features and keys that the bundle was trained on. Labels are optional.
        **options
            Those of `load_data`, such as `day` for a column that has another name here.

        Returns
        -------
        pandas.DataFrame
            In the table's order, with its keys and `prediction`. Where the bundle decides a
            trade, a rank or a position, that is in `action`.

        Examples
        --------
        >>> import nextrow, pandas as pd
        >>> from sklearn.linear_model import LinearRegression
        >>> model = LinearRegression().fit([[0.0], [1.0]], [0.0, 2.0])
        >>> bundle = nextrow.make_bundle({"line": model}, ["x"], threshold=3)
        >>> bundle.predict(pd.DataFrame({"date": [8, 7], "x": [2.0, 1.0]}))
           date  prediction  action
        0     8         4.0       1
        1     7         2.0       0
        """
        import pandas as pd

        from nextrow.datasets.predicting import predict_table

        frame = predict_table(self, table, options).table.to_pandas()
        if isinstance(table, pd.DataFrame) and len(frame) == len(table):
            # With the table's index, the predictions can be assigned to it as a column.
            names = [None if name in frame else name for name in table.index.names]
            frame.index = table.index.set_names(names)
        return frame

    def price_stream(self, history: Any, **options: Any) -> "PriceStream":
        """Start answering raw daily bars, with a bundle that was trained on daily prices.

        Parameters
        ----------
        history : path or data frame
            The bars so far, in any layout of prices. The features look up to 252 days back.
        **options
            Those of `load_data`, such as `symbol` for a column that has another name here.

        Examples
        --------
        >>> import nextrow, pandas as pd
        >>> from sklearn.linear_model import Ridge
        >>> days = pd.bdate_range("2024-01-01", periods=7, name="day")
        >>> closes = pd.DataFrame({"AAA": range(50, 57), "BBB": range(56, 49, -1)}, days)
        >>> schema = nextrow.load_data(closes).schema.model_dump() | {"features": ["return_1d"]}
        >>> model = Ridge().fit([[-1], [1]], [1, -1])
        >>> made = nextrow.make_bundle({"reversal": model}, ["return_1d"], threshold=0)
        >>> stream = nextrow.Bundle(made.members, made.blend, schema).price_stream(closes[:-1])
        >>> stream.step(closes[-1:]).round({"prediction": 3})
                 day symbol  prediction  action
        0 2024-01-09    AAA      -0.013       0
        1 2024-01-09    BBB       0.013       1
        """
        from nextrow.datasets.prices.stream import PriceStream

        return PriceStream(self, history, options)


def load_bundle(path: str | os.PathLike[str], *, trust_code: bool = False) -> Bundle:
    """Open a bundle, to predict tables or to serve a stream.

    Parameters
    ----------
    path : path
        The bundle's folder, or the folder of the run that holds it.
    trust_code : bool
        Needed for a bundle that holds a user's source or pickle, which using it would run. Any
        other bundle is just arrays and JSON.

    Examples
    --------
    >>> import nextrow, tempfile
    >>> from sklearn.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0.0], [1.0]], [0.0, 2.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = nextrow.make_bundle({"line": model}, ["x"], threshold=3, out=f"{folder}/bundle")
    ...     nextrow.load_bundle(folder).features
    ['x']
    """
    return Bundle.load(path, trust_code=trust_code)
