"""Facts of the 2020 competition."""

COMPETITION = "jane-street-market-prediction"
TEST_ROWS = 1_100_000
LIMIT_HOURS = 5
API_SECONDS_A_ROW = 0.003
