// Goroutines that take turns, move between threads and outgrow their stacks. Work is floating-point additions.
package main

import "sync"

//go:noinline
func leaf(times int) (sum float64) {
	for ; times > 0; times-- {
		sum += 0.5
	}
	return
}

//go:noinline
func descend(depth int) {
	var room [200]byte
	if depth > 0 {
		descend(depth - 1)
	}
	keep(&room)
	leaf(1)
}

//go:noinline
func keep(*[200]byte) {}

//go:noinline
func send(to chan int) {
	to <- 1
	leaf(10)
}

//go:noinline
func producer(to chan int) {
	for i := 0; i < 2000; i++ {
		send(to)
	}
}

//go:noinline
func consumer(from chan int) {
	for i := 0; i < 2000; i++ {
		<-from
		leaf(100)
	}
}

// It runs for long enough to be preempted by a signal.
//
//go:noinline
func spinner(chan int) { leaf(100000000) }

//go:noinline
func diver(chan int) { descend(999) }

func main() {
	var all sync.WaitGroup
	channel := make(chan int)
	for i := 0; i < 3; i++ {
		for _, job := range []func(chan int){producer, consumer, spinner, diver} {
			all.Add(1)
			go func(job func(chan int)) { job(channel); all.Done() }(job)
		}
	}
	all.Wait()
}
