"""Plays a curious provider: what does all that the cloud received say about a private trait?"""
