// Command provide prints the path of each named program, after installing it if it is missing.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/vpa-breaker/vpa-breaker/e2e/internal/tools"
)

func main() {
	for _, name := range os.Args[1:] {
		path, err := tools.Find(context.Background(), tools.Program(name))
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println(path)
	}
}
