// Command updater gives running pods their VPA's recommendation, and stops when
// that does them no good.
package main

import (
	"context"
	"os"

	"github.com/vpa-breaker/vpa-breaker/internal/cli"
	"github.com/vpa-breaker/vpa-breaker/internal/updater"
)

func main() {
	cli.CollectAt(25)
	flags := cli.NewFlags("updater", ":8943")
	options := updater.AddFlags(flags)
	os.Exit(cli.Main(flags, os.Args[1:], func(ctx context.Context, env *cli.Env) error {
		return updater.Run(ctx, env, options)
	}))
}
