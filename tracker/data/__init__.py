"""Users' tables, turned into the arrays that the methods take."""
