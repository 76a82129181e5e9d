# Draws $sizes, whose columns are bytes, two latencies and two bandwidths.
set terminal svg size 900,340 font "sans,12" background "white"
set multiplot layout 1,2
set logscale x 2
set logscale y
set format x "%.0b%BB"
set xtics 8, 16
set xlabel "message size"
set grid
set key top left
set style data linespoints
set ylabel "latency, one way (µs)"
plot $sizes using 1:2 title "softhca ib\\_send\\_lat", $sizes using 1:3 title "UCX tag\\_lat"
set key bottom right
set ylabel "bandwidth (GB/s)"
plot $sizes using 1:4 title "softhca ib\\_send\\_bw", $sizes using 1:5 title "UCX tag\\_bw"
unset multiplot
