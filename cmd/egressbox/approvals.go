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
		forms: []string{"[--json]", "answer ID once|run|save|save-project|deny|save-deny", "link"}, verbs: verbs,
		checkArgs: func(args []string) error {
			if len(args) == 0 || args[0] == "answer" && len(args) == 3 {
				return nil
			}
			if args[0] == "answer" {
				return usageError("answer takes an id and a decision")
			}
			return oneVerb(verbs, 0)(args)
		},
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON")
			return func(args []string) (int, error) { return 0, callServe(context.Background(), args, *asJSON) }
		},
	}
}

func callServe(ctx context.Context, args []string, asJSON bool) error {
	folders, err := dirs.Find()
	if err != nil {
		return err
	}
	client, err := api.Find(folders.State)
	if err != nil {
		return err
	}
	switch append(args, "")[0] {
	case "answer":
		return client.Answer(ctx, args[1], approvals.Answer(args[2]))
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
