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
	verbs := []string{"answer", "answers", "withdraw", "link"}
	return command{
		name: "approvals", summary: "Answer questions and withdraw answers through serve, or print a link to its page",
		forms: []string{"[--json]", "answer ID once|run|save|save-project|deny|save-deny [--reason TEXT]", "answers [--json]", "withdraw ID", "link"}, verbs: verbs,
		checkArgs: func(args []string) error {
			if len(args) == 0 || args[0] == "answer" && len(args) == 3 || args[0] == "withdraw" && len(args) == 2 {
				return nil
			}
			if args[0] == "answer" {
				return usageError("answer takes an id and a decision")
			}
			if args[0] == "withdraw" {
				return usageError("withdraw takes one id; list them with: egressbox approvals answers")
			}
			return oneVerb(verbs, 0)(args)
		},
		define: func(flags *pflag.FlagSet) action {
			asJSON := flags.Bool("json", false, "print JSON")
			reason := flags.String("reason", "", "with answer: log `TEXT`, and tell it to a client that is denied")
			return func(args []string) (int, error) {
				if *reason != "" && (len(args) == 0 || args[0] != "answer") {
					return 0, usageError("--reason goes only with answer")
				}
				return 0, callServe(context.Background(), args, *reason, *asJSON)
			}
		},
	}
}

func callServe(ctx context.Context, args []string, reason string, asJSON bool) error {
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
		return client.Answer(ctx, args[1], approvals.Reply{Answer: approvals.Answer(args[2]), Reason: reason})
	case "answers":
		answers, err := client.Answers(ctx)
		if err != nil {
			return err
		}
		return api.PrintAnswers(os.Stdout, answers, asJSON)
	case "withdraw":
		return client.Withdraw(ctx, args[1])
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
