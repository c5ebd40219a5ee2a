//go:build linux

package main

import (
	"fmt"
	"sync"
)

func empty(w way) {
	if err := w.run("/bin/true"); err != nil {
		panic(fmt.Errorf("%s: %w", w.name, err))
	}
}

func startTable() {
	all := ways()
	defer closeAll(all)
	one := compare(all, empty)
	eight := compare(all, func(w way) {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { _ = w.run("/bin/true") }) // some others trip over their own placeholders
		}
		wg.Wait()
	})
	header("Way", "Empty command", "/ os/exec", "/ "+all[1].name, "8 at once", "/ os/exec")
	for i, w := range all {
		row(w.name, ms(one[i]), ratio(one[i], one[0]), ratio(one[i], one[1]), ms(eight[i]), ratio(eight[i], eight[0]))
	}
}
