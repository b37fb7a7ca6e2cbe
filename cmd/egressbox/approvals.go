package main

import (
	"context"
	"os"

	"github.com/spf13/pflag"

	"github.com/egressbox/egressbox/approvals"
	"github.com/egressbox/egressbox/internal/daemon/api"
	"github.com/egressbox/egressbox/internal/workspace/dirs"
)

func approvalsCommand() command {
	verbs := []string{"answer", "link"}
	return command{
		name: "approvals", summary: "List and answer open questions through serve, or print a link to its page",
		forms: []string{"[--json]", "answer ID once|run|save|save-project|deny", "link"}, verbs: verbs,
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON")
			return func(args []string) (int, error) {
				var verb string
				var err error
				if len(args) > 0 {
					if verb, args, err = chooseVerb(args, verbs); err != nil {
						return 0, err
					}
				}
				if verb == "answer" && len(args) != 2 {
					return 0, usageError("answer takes an id and a decision")
				}
				if err := atMost(0, args); verb != "answer" && err != nil {
					return 0, err
				}
				return 0, callServe(context.Background(), verb, args, *asJSON)
			}
		},
	}
}

func callServe(ctx context.Context, verb string, args []string, asJSON bool) error {
	folders, err := dirs.Find()
	if err != nil {
		return err
	}
	client, err := api.Find(folders.State)
	if err != nil {
		return err
	}
	switch verb {
	case "answer":
		return client.Answer(ctx, args[0], approvals.Answer(args[1]))
	case "link":
		link, err := client.SignInLink(ctx)
		if err == nil {
			say("%s", link)
		}
		return err
	default:
		questions, err := client.Questions(ctx)
		if err != nil {
			return err
		}
		return api.PrintQuestions(os.Stdout, questions, asJSON)
	}
}
