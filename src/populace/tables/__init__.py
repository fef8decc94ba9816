"""The one reader of users' tables, and panels made from them."""
