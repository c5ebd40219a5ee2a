//go:build linux

package main

import (
	"slices"
	"time"
)

func compare(ways []way, do func(way)) []float64 {
	var runs []func()
	for _, w := range ways {
		runs = append(runs, func() { do(w) })
	}
	return medians(runs)
}

// medians times each function in turn until the budget is spent, and returns
// milliseconds.
func medians(runs []func()) []float64 {
	const minRounds, quick = 3, 100 * time.Millisecond
	times := make([][]float64, len(runs))
	spent := make([]time.Duration, len(runs))
	timed := func(i int) time.Duration {
		began := time.Now()
		runs[i]()
		took := time.Since(began)
		spent[i] += took
		return took
	}
	for round, began := 0, time.Now(); round < minRounds || time.Since(began) < *budget*time.Duration(len(runs))/10; round++ {
		for turn := range runs {
			i := (turn + round) % len(runs)
			if round >= minRounds && spent[i] > *budget/10 && spent[i] > 2*slices.Min(spent) {
				continue // a slow way must not starve the others of rounds
			}
			took := timed(i)
			if took < quick { // it paid for what the kernel still tears down of the last way's
				took = timed(i)
			}
			times[i] = append(times[i], took.Seconds()*1000)
		}
	}
	result := make([]float64, len(runs))
	for i := range times {
		result[i] = slices.Sorted(slices.Values(times[i]))[len(times[i])/2]
	}
	return result
}
