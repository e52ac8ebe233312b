/* A circular, intrusive list whose members can leave without naming it. One thread only. */
#pragma once

#include <stdbool.h>

#include "base/compiler.h"

/* Serves as head and as member. A zeroed member is in no list; a head needs list_init. */
struct list {
    struct list *next;
    struct list *previous;
};

/* The body may remove `member`, but no other. */
#define LIST_EACH(member, head)                                                                    \
    for (struct list * (member) = (head)->next, *following = (member)->next; (member) != (head);   \
         (member) = following, following = (member)->next)

static inline void list_init(struct list *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_is_linked(const struct list *member)
{
    return member->next != NULL;
}

static inline void list_append(struct list *head, struct list *member)
{
    member->next = head;
    member->previous = head->previous;
    head->previous->next = member;
    head->previous = member;
}

/* Does nothing to a member that is in no list. */
static inline void list_remove(struct list *member)
{
    if (!list_is_linked(member))
        return;
    member->previous->next = member->next;
    member->next->previous = member->previous;
    member->next = NULL;
}

/* Removes and returns the first member, or NULL. */
static inline struct list *list_take(struct list *head)
{
    if (list_is_empty(head))
        return NULL;
    struct list *first = head->next;
    list_remove(first);
    return first;
}

/* Moves every member of `from` to the end of `head`. */
static inline void list_move_all(struct list *head, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->previous = head->previous;
    head->previous->next = from->next;
    from->previous->next = head;
    head->previous = from->previous;
    list_init(from);
}
