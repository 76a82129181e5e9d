# Headers only: a doorbell is a few instructions, which belong inline in the post.
add_library(doorbell INTERFACE)
