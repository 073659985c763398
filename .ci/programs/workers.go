// Go makes its own threads and system calls, moves stacks, and preempts loops with signals.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sort"
)

func depth(n int) int {
	if n == 0 {
		return 0
	}
	return depth(n-1) + 1
}

func churn(seed int) int {
	words := make([]string, 30000)
	for i := range words {
		words[i] = fmt.Sprint(i * seed * 7919 % 65521)
	}
	sort.Strings(words)
	return len(words[seed*1000]) + depth(50000*seed)
}

func dereference(pointer *int) {
	defer func() { fmt.Println(recover()) }()
	fmt.Println(*pointer)
}

func main() {
	// A collection must stop this loop, and only a signal can.
	go func() {
		for {
		}
	}()
	results := make(chan int)
	for seed := 1; seed <= 8; seed++ {
		go func(seed int) { results <- churn(seed) }(seed)
	}
	sum := 0
	for i := 0; i < 8; i++ {
		sum += <-results
		runtime.GC()
	}
	fmt.Println(sum)
	dereference(nil)
	fmt.Println(os.Executable())
	fmt.Println(exec.Command("sh", "-c", "exit 4").Run())
}
