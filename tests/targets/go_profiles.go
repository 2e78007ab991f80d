// Writes a CPU, a heap and a block profile of itself into the working folder.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

var kept [][]byte
var sum int

func inlined(n int) int { return n*n ^ n>>3 }

//go:noinline
func compute() {
	for i := 0; i < 300_000_000; i++ {
		sum += inlined(i)
	}
}

//go:noinline
func hoard() {
	for i := 0; i < 100; i++ {
		kept = append(kept, make([]byte, 1<<16))
	}
}

func write(name string) {
	file, _ := os.Create(name + ".pb.gz")
	defer file.Close()
	pprof.Lookup(name).WriteTo(file, 0)
}

func main() {
	runtime.MemProfileRate = 1
	runtime.SetBlockProfileRate(1)
	file, _ := os.Create("cpu.pb.gz")
	pprof.StartCPUProfile(file)
	compute()
	pprof.StopCPUProfile()
	hoard()
	var group sync.WaitGroup
	group.Add(1)
	go func() { time.Sleep(10 * time.Millisecond); group.Done() }()
	group.Wait()
	runtime.GC()
	write("heap")
	write("block")
}
