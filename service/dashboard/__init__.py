"""The live dashboard and the report of a backtest: one page, with no build step."""
