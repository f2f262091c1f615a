"""Facts about device code that the review rules share: which threads run what, and on which GPU."""
