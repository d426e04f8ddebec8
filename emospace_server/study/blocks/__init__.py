"""The block kinds. Each module has one kind's checks, the structure of its trials and its analysis."""

from typing import Annotated

from pydantic import Field

from emospace_server.study.blocks.base import BlockAnalyzer, BlockKind, StudyBlock
from emospace_server.study.blocks.form import FormBlock
from emospace_server.study.blocks.intake import IntakeBlock
from emospace_server.study.blocks.pairs import PairsBlock
from emospace_server.study.blocks.ranking import RankingBlock
from emospace_server.study.blocks.rest import RestBlock
from emospace_server.study.blocks.singles import SinglesBlock

__all__ = ["BlockAnalyzer", "BlockKind", "BlockSpec", "StudyBlock"]

BlockSpec = Annotated[
    IntakeBlock | FormBlock | RestBlock | SinglesBlock | PairsBlock | RankingBlock,
    Field(discriminator="kind"),
]
