"""Fits a `stack`: effects of ids, boosted trees and networks, blended on rows that none of them has seen."""
