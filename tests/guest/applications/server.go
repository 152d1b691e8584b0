// Goroutines, preemption by signals, faults as panics, a child process, and an HTTP server with its clients.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func chain() {
	first := make(chan int)
	last := first
	for i := 0; i < 2000; i++ {
		next := make(chan int)
		go func(from, to chan int) { to <- 1 + <-from }(last, next)
		last = next
	}
	first <- 0
	fmt.Println("goroutines:", <-last)
}

// The loop makes no call, so with one processor only a signal can take that away from it.
func preemption() {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var state int32
	result := make(chan bool)
	go func() {
		count, sum := 0, 0.0
		for atomic.StoreInt32(&state, 1); atomic.LoadInt32(&state) == 1; count++ {
			sum += 0.5
		}
		result <- sum == float64(count)/2
	}()
	for atomic.LoadInt32(&state) == 0 {
		time.Sleep(time.Millisecond)
	}
	runtime.GC()
	atomic.StoreInt32(&state, 2)
	fmt.Println("preempted with its registers intact:", <-result)
}

func fault(pointer *int) {
	defer func() { fmt.Println("recovered:", recover()) }()
	*pointer = 1
}

func child() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	fmt.Printf("child: %s", must(exec.Command("sh", "-c", "kill -USR1 $PPID; echo hello").Output()))
	fmt.Println("signal:", <-signals)
}

func web() {
	content := bytes.Repeat([]byte("0123456789"), 100000)
	must(0, os.WriteFile("/tmp/file", content, 0o644))
	abandoned, reached := make(chan bool), make(chan bool)
	http.Handle("/", http.FileServer(http.Dir("/tmp")))
	http.HandleFunc("/length", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, must(io.Copy(io.Discard, r.Body)))
	})
	http.HandleFunc("/never", func(_ http.ResponseWriter, r *http.Request) {
		close(reached)
		<-r.Context().Done()
		close(abandoned)
	})
	listener, server := must(net.Listen("tcp", ":0")), http.Server{}
	go server.Serve(listener)
	base := fmt.Sprint("http://localhost:", listener.Addr().(*net.TCPAddr).Port)

	var clients sync.WaitGroup
	var total int64
	for i := 0; i < 8; i++ {
		clients.Add(1)
		go func() {
			defer clients.Done()
			for size := 1000; size <= 10000; size += 1000 {
				var length int64
				response := must(http.Post(base+"/length", "text/plain", bytes.NewReader(content[:size])))
				must(fmt.Fscan(response.Body, &length))
				response.Body.Close()
				atomic.AddInt64(&total, length)
			}
		}()
	}
	clients.Wait()
	fmt.Println("posted:", total)
	file := must(io.ReadAll(must(http.Get(base + "/file")).Body))
	fmt.Println("file intact:", bytes.Equal(file, content))
	fmt.Println("missing:", must(http.Get(base+"/missing")).Status)

	scope, cancel := context.WithCancel(context.Background())
	go func() { <-reached; cancel() }()
	_, err := http.DefaultClient.Do(must(http.NewRequestWithContext(scope, "GET", base+"/never", nil)))
	<-abandoned
	fmt.Println("cancelled at both ends:", errors.Is(err, context.Canceled))
	must(0, server.Close())
	_, err = net.Dial("tcp", listener.Addr().String())
	fmt.Println("refused after closing:", errors.Is(err, syscall.ECONNREFUSED))
}

func main() {
	runtime.GOMAXPROCS(4)
	chain()
	preemption()
	fault(nil)
	child()
	web()
}
